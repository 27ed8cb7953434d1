"""The parameters that several ops and inter-vars on text have, with their descriptions."""

from typing import Annotated

from pydantic import Field

from dj_core import Reads

TextKey = Annotated[
    Reads[str], Field(description="The field that holds the text. It may be a dotted path.")
]
UsesPieces = Annotated[
    bool,
    Field(
        description="Whether words are the pieces that the SentencePiece model for `lang` makes, "
        "instead of what lies between spaces."
    ),
]
PiecesLanguage = Annotated[
    str, Field(description="The language of the SentencePiece model that `tokenization` uses.")
]
