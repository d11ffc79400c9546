"""Time a sweep of 20 component counts beside one `detect`."""

from processes import Row, side_by_side, tmanom, two_weeks


def rows(folder):
    path, name = two_weeks(folder)
    sweep = tmanom("sweep-pcs", path, "--components", "1-20")
    one, plain, full = side_by_side(tmanom("detect", path), sweep, (*sweep, "--full"))
    yield Row(f"`sweep-pcs`, {name}", "`detect`", plain.seconds, one.seconds, 3)
    yield Row("The same with `--full`", "`detect`", full.seconds, one.seconds, 6)
