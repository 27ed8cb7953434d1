# The steps that look at one page at a time, for a task array. Run it from the checkout.
dataset_path: examples/fineweb/crawl
export_path: out/cluster/filtered
export_type: jsonl.zst
export_per_file: true

process:
  - url_filter: {blocked_domains_files: [examples/fineweb/blocked_domains.txt]}
  - main_text_mapper: {favor_precision: true}
  - gopher_repetition_filter:
  - gopher_quality_filter:
  - c4_quality_mapper: {filter_no_terminal_punct: false}
  - fineweb_quality_filter:
