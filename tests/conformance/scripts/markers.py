"""A user's module with sentinels, for sentinels.py."""


class _Missing:
    pass


PLAIN, OWN = object(), _Missing()


def is_plain(value, default=PLAIN):
    return value is PLAIN and value is default
