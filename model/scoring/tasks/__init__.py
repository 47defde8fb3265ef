"""What the job can find out about a row. A task is one module and one line here; see `base`."""

from model.scoring.tasks.base import Task
from model.scoring.tasks.classify import Classify
from model.scoring.tasks.embed import Embed
from model.scoring.tasks.pairs import Pairs
from model.scoring.tasks.support import Support

TASKS: dict[str, type[Task]] = {"pairs": Pairs, "support": Support, "classify": Classify, "embed": Embed}
