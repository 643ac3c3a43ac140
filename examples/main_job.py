"""Choose and fit a logistic regression on the Wisconsin breast cancer data, then test it."""

import time

import jax
from sklearn.datasets import load_breast_cancer

import jaxml
from jaxml import folds, linear, metrics

X, y = load_breast_cancer(return_X_y=True)
train, test = next(iter(folds.stratified(y, 4, key=jax.random.key(0))))

for call in ("The first call, which compiles,", "The second call"):
    start = time.perf_counter()
    cv = jaxml.cross_validate(linear.Logistic(), X[train], y[train])
    print(f"{call} took {time.perf_counter() - start:.3f} s.")

print(f"\n{cv}\n")
accuracy = metrics.accuracy(y[test], jaxml.predict(cv.fit, X[test]))
print(f"Accuracy on {len(test)} rows that the study never saw: {accuracy:.3f}")
