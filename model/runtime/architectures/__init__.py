"""The hub architectures that run without PyTorch, by their configuration's `model_type`."""

from model.runtime.architectures.base import Architecture
from model.runtime.architectures.bert import Bert
from model.runtime.architectures.deberta import Deberta
from model.runtime.architectures.distilbert import DistilBert
from model.runtime.architectures.roberta import Roberta

ARCHITECTURES: dict[str, type[Architecture]] = {
    "bert": Bert,
    "deberta-v2": Deberta,
    "distilbert": DistilBert,
    "roberta": Roberta,
    "xlm-roberta": Roberta,
}
