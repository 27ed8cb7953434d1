# Clean, filter and deduplicate a few made-up web pages. Run it from the repository's root.
project_name: demo
dataset_path: examples/demo/corpus.jsonl
export_path: out/demo.jsonl
np: 2
keep_rejects: true

process:
  - clean_email_mapper:
  - clean_links_mapper:
  - fix_unicode_mapper:
  - whitespace_normalization_mapper:
  - words_num_filter: {min_num: 12}
  - word_repetition_filter: {rep_len: 3, max_ratio: 0.3}
  - special_characters_filter: {max_ratio: 0.35}
  - average_line_length_filter: {min_len: 20}
  - maximum_line_length_filter: {max_len: 1000}
  - document_deduplicator: {lowercase: true}
