"""The methods by name. Those named "-attention" aggregate by Eq. 5, and the others by ridge."""

from romo_fast.methods.coms import Coms
from romo_fast.methods.grad import Grad
from romo_fast.methods.iom import Iom
from romo_fast.methods.method import Method
from romo_fast.methods.rem import Rem
from romo_fast.methods.romo import Romo

METHODS: dict[str, type[Method]] = {
    "romo": Romo,
    "romo-attention": Romo,
    "rem": Rem,
    "rem-attention": Rem,
    "grad": Grad,
    "coms": Coms,
    "iom": Iom,
}
