"""Runs SciPy and scikit-learn on the default backend, and prints the name of each function that agrees with NumPy."""

import numpy as np
import sklearn
from scipy import integrate, special, stats
from scipy.spatial.transform import Rotation
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import MinMaxScaler

import accel


def scale(x):
    return MinMaxScaler().fit_transform(x)


def pca(x):
    return PCA(2, svd_solver="full").fit_transform(x)


def ridge(x):
    return Ridge(solver="svd").fit(x[:, 1:], x[:, 0]).predict(x[:, 1:])


def lda(x):
    return LinearDiscriminantAnalysis().fit(x[:, 1:], (x[:, 0] > 0).astype(int)).decision_function(x[:, 1:])


def mixture(x):
    return GaussianMixture(2, init_params="random", reg_covar=0.1, tol=0.1, random_state=0).fit(x).score_samples(x)


def rotation(x):
    return Rotation.from_matrix(Rotation.from_quat(x).as_matrix() + 0.01).mean().as_matrix()


data = np.random.default_rng(0).normal(size=(7, 4))
for function in (
    *(stats.zscore, stats.skew, special.logsumexp, special.softmax, integrate.trapezoid, scale, euclidean_distances),
    *(pca, ridge, lda, mixture, rotation),
):
    expected = function(data)
    with sklearn.config_context(array_api_dispatch=True):
        found = function(accel.asarray(data))
    assert type(found) is accel.Array and found.backend is accel.get_backend(), function
    np.testing.assert_allclose(found.to_numpy(), expected, rtol=1e-10, atol=1e-12, strict=True)
    print(function.__name__)
