"""Is an answer or a summary backed by its sources, and where? Finds each claim's evidence, and reads only that."""

from model.scoring.tasks.support.task import Support

__all__ = ["Support"]
