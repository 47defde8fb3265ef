"""Where `classify` gets its classes: from their names, from examples, or from a classifier."""

import re
from itertools import combinations

from model.backends.heads import Gives, Head
from model.backends.heads.base import are_unnamed
from model.data.columns import fold
from model.data.label_column import label_key
from model.errors import InputError
from model.scoring.class_list import MOST_CLASSES, ClassList
from model.scoring.learning.examples import Examples
from model.scoring.roles import PinnedModels

_DENIAL = re.compile(r"\b(?:not|no|non|never|without|free$|\w+n t)\b|\b(?:non|not|un)(?=\w{4})|\bi[nmrl](?=\w{6})")
_IDLE = ("a", "an", "the", "any", "is", "are", "does", "do", "has", "have", "with")


def classes_of_classifier(head: Head, given: ClassList) -> ClassList:
    """`--classes` can name the classes of a model that only numbers them, and describe those of any."""
    if head.gives is Gives.NUMBER:
        raise InputError("the model gives one number, and has no classes; give it as --classifier_model, and no others")
    if not given:
        return tuple((name, name) for name in head.classes)
    if are_unnamed(head.classes) and len(given) == len(head.classes):
        return given
    by_name = {fold(name): (name, description) for name, description in given}
    if by_name.keys() != set(head.classes):
        remedy = "name as many, in their order" if are_unnamed(head.classes) else "drop --classes"
        raise InputError(f"the model has its own classes, {', '.join(head.classes)}; {remedy}")
    return tuple(by_name[name] for name in head.classes)


def with_classes_of_examples(given: ClassList, examples: Examples, may_add: bool) -> ClassList:
    known = {label_key(name) for name, _ in given}
    added = tuple((name, name) for name in examples.classes if label_key(name) not in known)
    if added and not may_add:
        raise InputError(f"--examples has the class {added[0][0]!r}, which the model of --escalate_to lacks; rename it")
    if len(given + added) < 2:
        raise InputError(
            f"--examples has only the class {examples.classes[0]!r}; add examples of another, or name one in --classes"
        )
    if len(given + added) > MOST_CLASSES:
        raise InputError(f"--examples and --classes have more than {MOST_CLASSES:,} classes together; merge some")
    return given + added


def require_told_apart(classes: ClassList, pinned: PinnedModels) -> None:
    """Refuses classes that a model reads alike, between which it could only toss a coin."""
    descriptions = [text.replace("_", " ") for _, text in classes]
    for model in pinned.values():
        first_read_so: dict[tuple[int, ...], str] = {}
        for (name, _), tokens in zip(classes, model.source.token_ids(descriptions), strict=True):
            other = first_read_so.setdefault(tokens, name)
            if other != name:
                raise InputError(
                    f"the model reads the classes {other!r} and {name!r} alike; give each a description in "
                    "words that it knows, in a JSON or YAML file of `name: description`"
                )


def denials_among(classes: ClassList) -> list[tuple[int, int]]:
    """Gives the places of each class and its denial, such as spam and not-spam, which an encoder reads alike."""
    texts = [" ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())) for _, text in classes]
    by_affirmed: dict[tuple[str, ...], list[int]] = {}
    for place, text in enumerate(texts):
        affirmed = _DENIAL.sub("", text).split()
        by_affirmed.setdefault(tuple(word.removesuffix("s") for word in affirmed if word not in _IDLE), []).append(
            place
        )
    return [
        (place, other)
        for places in by_affirmed.values()
        for place, other in combinations(places, 2)
        if len(_DENIAL.findall(texts[place])) != len(_DENIAL.findall(texts[other]))
    ]
