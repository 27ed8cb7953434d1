"""The parameters that say how a server is reached, which ops and their inter-var both have."""

from typing import Annotated

from pydantic import Field, PositiveFloat, SecretStr

BaseUrl = Annotated[
    str | None,
    Field(
        description="The server, such as `http://localhost:8000/v1`. Null takes the variable "
        "`OPENAI_BASE_URL`, or else OpenAI's address."
    ),
]
Endpoint = Annotated[
    str | None,
    Field(
        description="The path after `base_url`, or a whole address. Null means `/chat/completions`."
    ),
]
ResponsePath = Annotated[
    str | None,
    Field(description="Where the answer is in the reply. Null means `choices.0.message.content`."),
]
ApiKey = Annotated[
    SecretStr | None,
    Field(
        description="The server's key. Write `${NAME}` to read it from that variable. Null reads "
        "`OPENAI_API_KEY`."
    ),
]
Timeout = Annotated[PositiveFloat, Field(description="The seconds to wait for one answer.")]
