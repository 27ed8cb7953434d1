"""A mapper that takes hard sentences out of a text."""

from dj_core import Drop, Mapped, Mapper, Reads, Row, Shared, Writes
from dj_sentences import Sentences
from pydantic import Field, PositiveInt


class LongSentenceMapper(Mapper):
    """Remove each sentence of more than `max_words` words, with the spaces after it.

    A row that has only such sentences is dropped, with the reason `shortest_sentence`.
    """

    text_key: Reads[Writes[str]] = "text"
    max_words: PositiveInt = Field(
        default=60, description="The most words that a sentence may have."
    )

    sentences = Shared(Sentences)

    cost = 10.0

    def process(self, row: Row) -> Mapped:
        lengths = [len(sentence.split()) for sentence in row[self.sentences]]
        if max(lengths, default=0) <= self.max_words:
            return {}
        if min(lengths) > self.max_words:
            return Drop("shortest_sentence", min(lengths), {"max": self.max_words})
        kept, rest = [], row[self.text_key]
        for sentence, length in zip(row[self.sentences], lengths, strict=True):
            before, _, rest = rest.partition(sentence)
            if length > self.max_words:
                sentence, rest = "", rest.lstrip(" ")
            kept += [before, sentence]
        return {self.text_key: "".join([*kept, rest]).strip()}
