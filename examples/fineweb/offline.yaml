# FineWeb's pipeline without its language filter, so that it downloads nothing. Run it from the checkout.
dataset_path: examples/fineweb/crawl
export_path: out/fineweb/pages.jsonl
keep_rejects: true

process:
  - url_filter:
      blocked_domains_files: [examples/fineweb/blocked_domains.txt]
      banned_words: [casino]
  - main_text_mapper: {favor_precision: true}
  - gopher_repetition_filter:
  - gopher_quality_filter:
  - c4_quality_mapper: {filter_no_terminal_punct: false}
  - fineweb_quality_filter:
  - document_minhash_deduplicator: {window_size: 5, num_bands: 14, num_rows_per_band: 8}
