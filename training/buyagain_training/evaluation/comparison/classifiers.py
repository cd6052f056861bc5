"""Classifiers from other libraries, trained on the same features as the reorder forest."""

import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from buyagain.engine.kernel import Doubles
from buyagain.engine.reorder.columns import REORDER_NAMES
from buyagain_training.data.candidates import CandidateBatch
from buyagain_training.data.matrix import TrainingMatrix
from buyagain_training.data.training_set import TrainingSet


class Classifier(NamedTuple):
    class_path: str  # The class is imported only when it is used, since some libraries are extras.
    settings: dict[str, Any]
    scaled: bool = False  # Whether it needs its features on a logarithmic scale, and standardised.

    @property
    def library(self) -> str:
        return self.class_path.partition(".")[0]


_FOREST = {"n_estimators": 60, "min_samples_leaf": 40, "max_features": 0.15, "bootstrap": True, "max_samples": 0.3}
CLASSIFIERS = {
    "logistic regression": Classifier("sklearn.linear_model.LogisticRegression", {"C": 0.1}, scaled=True),
    "linear SVM": Classifier("sklearn.svm.LinearSVC", {"C": 0.01, "dual": False, "tol": 1e-2}, scaled=True),
    "decision tree": Classifier(
        "sklearn.tree.DecisionTreeClassifier", {"min_samples_leaf": 300, "max_leaf_nodes": 400, "max_features": 0.3}
    ),
    "random forest": Classifier("sklearn.ensemble.RandomForestClassifier", _FOREST | {"n_jobs": -1}),
    "extra trees": Classifier("sklearn.ensemble.ExtraTreesClassifier", _FOREST | {"n_jobs": -1}, scaled=True),
    "MLP": Classifier(
        "sklearn.neural_network.MLPClassifier",
        {"hidden_layer_sizes": (48, 16), "alpha": 0.05, "max_iter": 12},
        scaled=True,
    ),
    "XGBoost": Classifier(
        "xgboost.XGBClassifier",
        {"n_estimators": 150, "learning_rate": 0.1, "max_depth": 5, "max_bin": 64, "reg_lambda": 50},
    ),
    "CatBoost": Classifier(
        "catboost.CatBoostClassifier",
        {"iterations": 300, "learning_rate": 0.15, "border_count": 63, "verbose": 0, "allow_writing_files": False},
    ),
}
_MLP_BATCHES_PER_EPOCH = 1_000
_MLP_MIN_BATCH_SIZE = 32


class FittedClassifier:
    """Calling it gives the log-odds of some rows or, for an SVM, their margins."""

    def __init__(self, classifier: Classifier, blocks: Sequence[TrainingMatrix]) -> None:
        rows = TrainingMatrix.concatenate(blocks)
        if classifier.scaled:
            unit = np.abs(rows.x).mean(axis=0) / 5 + 1e-3
            self._scaler = make_pipeline(FunctionTransformer(lambda x: np.arcsinh(x / unit)), StandardScaler())
        else:
            self._scaler = make_pipeline(FunctionTransformer())
        module, _, class_name = classifier.class_path.rpartition(".")
        self._model = getattr(import_module(module), class_name)(random_state=0, **classifier.settings)
        if "batch_size" in self._model.get_params():
            batch_size = max(len(rows.x) // _MLP_BATCHES_PER_EPOCH, _MLP_MIN_BATCH_SIZE)
            self._model.set_params(batch_size=min(batch_size, len(rows.x)))
        # Each classifier gets a fixed number of iterations, whether or not it converges in them.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._model.fit(self._scaler.fit_transform(rows.x), rows.bought, sample_weight=rows.weights)
        if "n_jobs" in classifier.settings:
            self._model.set_params(n_jobs=1)  # In prediction, each core is scoring a batch of its own.

    def __call__(self, x: NDArray[np.floating]) -> Doubles:
        x = self._scaler.transform(x)
        if hasattr(self._model, "decision_function"):
            return np.asarray(self._model.decision_function(x), np.float64)
        probabilities = self._model.predict_proba(x)[:, 1].clip(1e-4, 1 - 1e-4)
        return np.asarray(logit(probabilities), np.float64)


class ClassifierScorer:
    outputs = ("classifier",)

    def __init__(self, training_set: TrainingSet, classifier: Classifier) -> None:
        self._columns = [REORDER_NAMES.index(name) for name in training_set.columns]
        self._fitted = FittedClassifier(classifier, training_set.train_rows)

    def __call__(self, batch: CandidateBatch) -> NDArray[np.floating]:
        return self._fitted(batch.x.take(self._columns, 1))[:, None]
