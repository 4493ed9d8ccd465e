from typing import Literal

from pydantic import PositiveInt

from noisework.core.specs.base import Spec


class PredictSpec(Spec):
    passes: PositiveInt
    test_input: Literal["clean", "expected"]
