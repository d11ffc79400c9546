"""The maths as estimators in the manner of scikit-learn: checks and labels around `subspace`."""
