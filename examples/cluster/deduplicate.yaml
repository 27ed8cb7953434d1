# The step that needs all pages, as one run over the output of filter.yaml.
dataset_path: out/cluster/filtered
export_path: out/cluster/pages.parquet
export_shard_size: 512MB

process:
  - document_minhash_deduplicator: {window_size: 5, num_bands: 14, num_rows_per_band: 8}
