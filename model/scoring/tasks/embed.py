"""One embedding a row."""

from typing import TYPE_CHECKING

from model.data.columns import Role
from model.errors import InputError
from model.scoring.tasks.base import Task

if TYPE_CHECKING:
    from model.scoring.settings import Settings

TEXT = Role("text", ("text", "sentence", "content"))


class Embed(Task):
    roles = (TEXT,)
    own_settings = ("text_column",)
    usual_embeddings = "text"

    @classmethod
    def check(cls, settings: "Settings") -> None:
        if settings.embeddings == "none":
            raise InputError("--task=embed writes nothing but embeddings; drop --embeddings=none")
        super().check(settings)
