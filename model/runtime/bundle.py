"""A bundle's two networks, on one core."""

from model.bundle.files import Bundle
from model.runtime.encoder import FastEncoder
from model.runtime.esim import FastEsim


class BundleNetworks:
    def __init__(self, bundle: Bundle, int8: bool) -> None:
        self.logits = FastEsim(bundle.config.esim, bundle.esim, int8).logits
        self.embed = FastEncoder(bundle.config, bundle.encoder, int8).embed
