"""BERT (Devlin et al. 2019), which MiniLM, E5 and BGE are too."""

from model.runtime.architectures.base import Architecture


class Bert(Architecture):
    prefix = "bert"
    head = "pooler.dense", "TANH", "classifier"
