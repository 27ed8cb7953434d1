requires: [dj-quality]
dataset_path: examples/demo/corpus.jsonl
export_path: out/quality.jsonl
keep_rejects: true

process:
  - c4_line_mapper:
  - c4_page_filter: {min_sentences: 2}  # the demo's texts are short
  - gopher_quality_filter: {min_words: 15}
  - gopher_repetition_filter:
  - word_repetition_filter: {rep_len: 3, max_ratio: 0.3}
