"""Mappers that write and improve questions and answers, under Data-Juicer's names."""

from functools import cached_property
from typing import ClassVar, Self

from pydantic import Field, PositiveInt, model_validator

from dj_core import Mapped, Mapper, Reads, Row, Writes
from dj_plugins.llm.datajuicer_params import DataJuicerApiOp, DataJuicerLlmOp
from dj_plugins.llm.replies import text_of, unusable
from dj_plugins.llm.templates import Parts, formatted, literal, place
from dj_plugins.patterns import DEFAULT_TIME_LIMIT, Regex, UserPattern

_IMPROVE = (
    "The user's message holds a question and its answer. Rewrite both so that the question is "
    "clear by itself and the answer is correct and complete. Keep their language and their "
    "subject. Reply with the line [Question], the new question, the line [Answer] and the new "
    "answer, and with nothing else."
)
_WRITE = (
    "The user's message is a document. Write {count} that it answers, each with its answer, in "
    "the document's language. A question must make sense to someone who has not seen the "
    "document. Begin each question with 'Human:' and each answer with 'Assistant:', and write "
    "nothing else."
)
# A recipe's own instructions may ask for the Chinese headings that Data-Juicer reads.
_IMPROVED_PAIR = r".*?(?:\[Question\]|【问题】)(.*?)(?:\[Answer\]|【回答】)(.*)"
_WRITTEN_PAIRS = r"Human:(.*?)Assistant:(.*?)(?=Human:|$)"


class _WritesPairs(DataJuicerLlmOp, Mapper):
    abstract: ClassVar[bool] = True
    is_local_by_default: ClassVar[bool] = True
    default_pattern: ClassVar[str]

    output_pattern: Regex | None = Field(
        default=None,
        description="A regular expression whose two groups are a question and its answer in the "
        "model's reply. Null reads the form that the built-in instructions ask for.",
    )

    @cached_property
    def _pattern(self) -> UserPattern:
        return UserPattern(self.output_pattern or self.default_pattern, dotall=True)

    @model_validator(mode="after")
    def _pattern_has_two_groups(self) -> Self:
        if self.output_pattern and UserPattern(self.output_pattern).compiled.groups != 2:
            raise ValueError("output_pattern needs two groups: the question and the answer")
        return self

    def pairs(self, row: Row) -> list[tuple[str, str]]:
        text = text_of(row[self.answer])
        found = self._pattern.compiled.findall(text, timeout=DEFAULT_TIME_LIMIT)
        stripped = [(question.strip(), answer.strip()) for question, answer in found]
        if not (pairs := [pair for pair in stripped if all(pair)]):
            raise unusable("has no question and answer", text)
        return pairs


class OptimizeQaMapper(_WritesPairs, DataJuicerApiOp):
    """Has a language model rewrite a row's question and answer, to make them clearer."""

    default_pattern: ClassVar[str] = _IMPROVED_PAIR

    api_or_hf_model: str = Field(
        default="Qwen/Qwen2.5-7B-Instruct", description="The model's name on the server."
    )
    is_hf_model: bool = Field(
        default=True,
        description="True loads the model into the worker, through Data-Juicer, unless a server is "
        "named.",
    )
    input_template: str | None = Field(
        default=None,
        description="The user's message, with `{}` for the pair. Null sends the pair alone.",
    )
    qa_pair_template: str | None = Field(
        default=None,
        description="How the pair is shown, with `{}` for the question and `{}` for the answer. "
        "Null puts them under the headings `[Question]` and `[Answer]`.",
    )
    query_key: Reads[Writes[str]] = Field(
        default="query", description="The field with the question, which is rewritten."
    )
    response_key: Reads[Writes[str]] = Field(
        default="response", description="The field with the answer, which is rewritten."
    )

    def user_message(self) -> Parts:
        template = self.qa_pair_template or "[Question]\n{}\n[Answer]\n{}"
        pair = formatted(template, place(self.query_key), place(self.response_key))
        return formatted(self.input_template or "{}", pair)

    def system_message(self) -> Parts:
        return literal(self.system_prompt or _IMPROVE)

    def process(self, row: Row) -> Mapped:
        question, answer = self.pairs(row)[0]
        return {self.query_key: question, self.response_key: answer}


class GenerateQaFromTextMapper(_WritesPairs):
    """Has a language model write questions and answers on a text. Each pair becomes a row."""

    default_pattern: ClassVar[str] = _WRITTEN_PAIRS
    model_parameter: ClassVar[str] = "hf_model"

    hf_model: str = Field(
        default="alibaba-pai/pai-qwen1_5-7b-doc2qa", description="The model's name on the server."
    )
    max_num: PositiveInt | None = Field(
        default=None,
        description="The most pairs for one text. Null asks for a few, and keeps all that come.",
    )
    system_prompt: str | None = Field(
        default=None,
        description="Instructions for the model. Null sends the built-in ones. Make it empty for a "
        "model that is tuned to this task.",
    )
    query_key: Writes[str] = Field(
        default="query", description="The field to write the question to."
    )
    response_key: Writes[str] = Field(
        default="response", description="The field to write the answer to."
    )

    def user_message(self) -> Parts:
        return place(self.text_key)

    def system_message(self) -> Parts:
        count = f"up to {self.max_num} questions" if self.max_num else "a few questions"
        own = _WRITE.format(count=count)
        return literal(own if self.system_prompt is None else self.system_prompt)

    def process(self, row: Row) -> Mapped:
        pairs = self.pairs(row)[: self.max_num]
        return [{self.query_key: question, self.response_key: answer} for question, answer in pairs]
