# Cleans a set of captioned pictures in WebDataset shards. Run make_shards.py first.
dataset_path: out/pictures/raw/{00000..00001}.tar
export_path: out/pictures/clean.tar
export_shard_size: 512MB
keep_rejects: true
image_key: jpg
upright_bytes: true
text_keys: txt

process:
  - specified_numeric_field_filter: {field_key: json.punsafe, max_value: 0.5}
  - text_length_filter: {min_len: 10}
  - image_shape_filter: {min_width: 200, min_height: 200}
  - image_deduplicator:
  - image_resize_mapper: {max_side: 256, format: webp}
