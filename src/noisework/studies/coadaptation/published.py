"""What Ioannou reports, from the logs in the sources of the thesis, and what is known of the settings."""

from typing import Any

from noisework.reporting.setups import Requirement, mark_unpublished, require_member

WIDTH = 100
# On the training set: largest ΔL, smallest ΔL, and the fractions plotted as "ΔL < 0" and "ΔL = 0".
PAIRS = {
    "sgd": (0.168, -4.1e-7, 0.0100, 0.0077),
    "momentum": (0.094, -1.1e-8, 0.0016, 0.0016),
    "weight_decay": (0.114, 3.4e-5, 0.0, 0.0),
    "dropout": (0.0022, -4.9e-7, 0.0016, 0.0009),
}
# The rest is computed from the matrices in ablationdata/ of github.com/yanii/phd-thesis at a0c966c.
INTERACTION_FRACTION = 0.171  # mean |interaction| over mean |ΔL|, for plain SGD at WIDTH units
RESNET: dict[str, Any] = {
    "images": 2500,
    "entries": 4096,
    # The counts of entries where top-5 accuracy rose, on each set of images and on both.
    "train": 68,
    "validation": 573,
    "both": 6,
    # The mean change in the count of correct images, for the entries that rose on validation images.
    "selected_on_validation": {"validation": 5.3, "train": -7.9},
}

PUBLISHED_SETTINGS = {
    "data.name": "mnist",
    "data.classes": None,
    "data.train": None,
    "data.test": None,
    "model.architecture": "mlp",
    "model.activation": "relu",
    "model.batch_norm": False,
    "recipe.optimiser": "sgd",
    "recipe.momentum": 0,
    "recipe.weight_decay": 0,
    "recipe.loss": "cross_entropy",
    "recipe.max_gradient_norm": None,
    # No length was published. This requires all networks to reach the same low training loss.
    "fit": Requirement("a training loss of 0.1 or less", lambda ours: ours is not None and ours <= 0.1),
    "widths": require_member(WIDTH),
    "examples": None,
}
SETTINGS = {**PUBLISHED_SETTINGS, "recipe.learning_rate": mark_unpublished()}  # the recipe was not published
RESNET_SETTINGS = {
    "resnet.name": Requirement("ImageNet", lambda name: str(name).lower() == "imagenet"),
    "resnet.images": RESNET["images"],
}
FIRST_LAYER_SETTINGS = {
    **RESNET_SETTINGS,
    "resnet.layer": "conv1",
    "resnet.filters": Requirement("all 64", lambda ours: ours is None or ours >= 64, essential=True),
}
