// Model 1 as it is written down: one multivariate density for each pixel, on that pixel's own intervals.
// The baseline for stan/model1.stan's speed, and a check on its algebra.
data {
  int<lower=1> P;
  int<lower=1> N;
  array[P] int<lower=1> n;
  vector[N] Z;                  // sorted by pixel
  matrix[N, 4] X;
  matrix[P, 3] geometry;
  real<lower=0> sigma0_squared;
  vector[4] beta_mean;
  cov_matrix[4] beta_covariance;
  vector[3] gamma_mean;
  cov_matrix[3] gamma_covariance;
}
parameters {
  vector[4] beta;
  vector[3] gamma;
}
model {
  int start = 1;
  beta ~ multi_normal(beta_mean, beta_covariance);
  gamma ~ multi_normal(gamma_mean, gamma_covariance);
  for (p in 1:P) {
    vector[n[p]] z = segment(Z, start, n[p]);
    vector[n[p]] mu = block(X, start, 1, n[p], 4) * beta;
    matrix[n[p], n[p]] covariance = sigma0_squared * identity_matrix(n[p]);
    target += log_mix(inv_logit(geometry[p] * gamma),
                      multi_student_t_lpdf(z | 4, mu, covariance / 2),
                      multi_normal_lpdf(z | mu, covariance));
    start += n[p];
  }
}
