"""`help` shows each public function's arguments, and does not spell out their types."""

import inspect
import pydoc

import reference as api
from numpy.typing import ArrayLike

import cpopda
from cpopda.compat import nonparametric, parametric, utils, visualization


def callables():
    modules = (nonparametric, parametric, utils, visualization)
    for item in [
        *api.public().values(),
        *(getattr(m, name) for m in modules for name in m.__all__),
    ]:
        if inspect.isclass(item):
            methods = (getattr(item, name) for name in dir(item) if not name.startswith("_"))
            yield from filter(inspect.isroutine, [item.__init__, *methods])
        else:
            yield item


def test_every_public_signature_is_short():
    ours = [x for x in callables() if str(getattr(x, "__module__", "")).startswith("cpopda.")]
    assert len(ours) > 200
    for item in ours:
        signature = inspect.signature(item)
        assert all(p.annotation is p.empty for p in signature.parameters.values()), item
        assert len(str(signature)) < 400, item


def test_help_opens_with_the_call_and_the_annotations_remain():
    text = "".join(pydoc.plaintext.document(cpopda.conformal_threshold).split())
    assert text.startswith("conformal_threshold(scores,alpha")
    assert cpopda.conformal_threshold.__annotations__["scores"] == ArrayLike
    assert str(inspect.signature(cpopda.Trials)).startswith("(scores, ")
    assert str(inspect.signature(cpopda.tuning_curve([1, 2]).point)) == "(k)"
