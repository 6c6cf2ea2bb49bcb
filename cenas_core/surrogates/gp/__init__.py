"""The one Gaussian process, which serves the default strategy, stopping, predictions and the report.

The notation follows Rasmussen and Williams, "Gaussian Processes for Machine Learning" (2006), cited as GPML.

    X       coordinates of points, a row each
    y, z    observed values, and the same after the output warp, with mean 0 and deviation 1
    K       the covariance matrix of the observations, noise included
    R       the inverse of K's Cholesky factor, so that R K Rᵀ is the identity
    member  one setting of the hyperparameters. Arrays of an ensemble have the member as their first axis
    latent  hyperparameters in coordinates in which their prior is standard normal
"""
