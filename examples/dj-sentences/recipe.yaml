requires: [dj-sentences]
dataset_path: examples/demo/corpus.jsonl
export_path: out/sentences.jsonl

process:
  - maximum_line_length_filter: {min_len: 20}
  - sentence_count_filter: {min_num: 2}
  - sentence_length_filter:
