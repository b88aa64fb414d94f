"""Prints the times of the exemplars that scikit-learn finds among standardised points."""

import sys

import pandas as pd
from sklearn.cluster import AffinityPropagation
from sklearn.preprocessing import StandardScaler

points = pd.read_csv(sys.argv[1], index_col="time", float_precision="round_trip")
model = AffinityPropagation(random_state=0).fit(StandardScaler().fit_transform(points))
assert 1 < len(model.cluster_centers_indices_) < len(points) / 4
print(", ".join(points.index[model.cluster_centers_indices_]))
