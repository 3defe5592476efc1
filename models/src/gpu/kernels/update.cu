// `squared_norm` is that of all the gradients. Without `is_adam` this is SGD, and `squares` is not touched.
KERNEL(update, Floats *weights, *mean, *squares; const Floats *gradient; const float *squared_norm;
       u32 is_adam; float clip, rate, decay, beta1, beta2, correction1, correction2, epsilon;) {
  Floats gradient = times(in.gradient[at], fminf(in.clip / (sqrtf(*in.squared_norm) + 1e-6f), 1.0f));
  Floats weights = in.weights[at], mean = times(in.mean[at], in.beta1), direction = times(weights, in.decay);
  if (in.is_adam) {
    Floats squares = times(in.squares[at], in.beta2);
    mean = plus(mean, times(gradient, 1.0f - in.beta1));
    EACH(i) {
      squares.lane[i] += (1.0f - in.beta2) * gradient.lane[i] * gradient.lane[i];
      direction.lane[i] += mean.lane[i] * in.correction1 / (sqrtf(squares.lane[i] * in.correction2) + in.epsilon);
    }
    in.squares[at] = squares;
  } else {
    direction = mean = plus(plus(mean, gradient), direction);
  }
  in.mean[at] = mean;
  in.weights[at] = plus(weights, times(direction, -in.rate));
}
