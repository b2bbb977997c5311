from shop.helpers import scale


def total(n):
    from . import config

    return scale(n) + config.LATE
