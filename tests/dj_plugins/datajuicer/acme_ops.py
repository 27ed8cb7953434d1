"""A `data_juicer.ops` plugin with an op of each kind."""

import subprocess
import sys

import numpy as np
from data_juicer.ops import OPERATORS, Aggregator, Deduplicator, Filter, Grouper, Mapper, Selector
from data_juicer.utils.constant import Fields


@OPERATORS.register_module("acme_words_mapper")
class AcmeWordsMapper(Mapper):
    _batched_op = True

    def process_batched(self, samples):
        pairs = zip(samples["id"], samples[self.text_key], strict=True)
        words = [(id, word) for id, text in pairs for word in text.split()]
        return {"id": np.array([id for id, _ in words]), "text": [word for _, word in words]}


@OPERATORS.register_module("acme_length_filter")
class AcmeLengthFilter(Filter):
    def __init__(self, min_len: int, **kwargs):
        super().__init__(**kwargs)
        self.min_len = min_len

    def compute_stats_single(self, sample, context=False):
        stats = sample[Fields.stats]
        if "text_len" not in stats:
            stats["earlier"] = stats.get("text_len")
            stats["text_len"] = np.int64(len(sample[self.text_key].strip()))
        return sample

    def process_single(self, sample):
        return self.get_keep_boolean(sample[Fields.stats]["text_len"], self.min_len)


@OPERATORS.register_module("acme_last_deduplicator")
class AcmeLastDeduplicator(Deduplicator):
    def compute_hash(self, sample):
        sample["initial"] = sample[self.text_key][0]
        return sample

    def process(self, dataset, show_num=0):
        last = {initial: at for at, initial in enumerate(dataset["initial"])}
        return dataset.select(sorted(last.values())), {}


@OPERATORS.register_module("acme_longest_selector")
class AcmeLongestSelector(Selector):
    def process(self, dataset):
        return dataset.select(sorted(range(len(dataset)), key=lambda at: -len(dataset[at]["text"])))


@OPERATORS.register_module("acme_editing_selector")
class AcmeEditingSelector(Selector):
    def process(self, dataset):
        return dataset.add_column("rank", range(len(dataset)))


@OPERATORS.register_module("acme_pairs_grouper")
class AcmePairsGrouper(Grouper):
    def process(self, dataset):
        return [dataset[at : at + 2] for at in range(0, len(dataset), 2)]


@OPERATORS.register_module("acme_join_aggregator")
class AcmeJoinAggregator(Aggregator):
    def process_single(self, sample):
        sample[Fields.batch_meta]["joined"] = "+".join(sample[self.text_key])
        return sample


@OPERATORS.register_module("acme_read_mapper")
class AcmeReadMapper(Mapper):
    def process_single(self, sample):
        with open(sample[self.image_key][0]) as file:
            sample["content"] = file.read()
        return sample


@OPERATORS.register_module("acme_installing_mapper")
class AcmeInstallingMapper(Mapper):
    def process_single(self, sample):
        subprocess.run([sys.executable, "-m", "pip", "install", "--no-index", "./acme-extra"])
        return sample
