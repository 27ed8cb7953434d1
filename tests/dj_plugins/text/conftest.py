from tests.support.text_models import models, no_models, stand_ins  # noqa: F401
