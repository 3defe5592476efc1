// One step of an LSTM, over (sequences, cells). A row of gates is (4, cells), in this order.
enum Gate : u32 { INPUT, FORGET, CANDIDATE, OUTPUT };

KERNEL(lstm_step, IN(Reals) x, IN(Floats) recurrent, IN(Floats) bias, IN(Floats) last_cell, OUT(Reals) gates,
       OUT(Floats) cell, OUT(Reals) hidden, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  Floats open[4];
  UNROLL for (u32 gate = 0; gate < 4; gate++) {
    u32 item = (4 * row + gate) * columns + column;
    Floats logit = load(x, item) + load(recurrent, item) + load(bias, gate * columns + column);
    open[gate] = gate == CANDIDATE ? hyperbolic_tangent(logit) : sigmoid(logit);
    store(gates, item, open[gate]);
  }
  Floats state = open[FORGET] * load(last_cell, index) + open[INPUT] * open[CANDIDATE];
  store(cell, index, state);
  store(hidden, index, open[OUTPUT] * hyperbolic_tangent(state));
}

// `carried` is what the next step passes back to this one's output. `grad_cell` goes from step to step in place.
KERNEL(lstm_step_backward, IN(Reals) gates, IN(Floats) last_cell, IN(Floats) cell, IN(Reals) grad_hidden,
       IN(Floats) carried, OUT(Floats) grad_cell, OUT(Reals) grad_gates, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  u32 first = 4 * row * columns + column;
  Floats input = load(gates, first + INPUT * columns);
  Floats forget = load(gates, first + FORGET * columns);
  Floats candidate = load(gates, first + CANDIDATE * columns);
  Floats output = load(gates, first + OUTPUT * columns);
  Floats shown = hyperbolic_tangent(load(cell, index));
  Floats grad_output = load(grad_hidden, index) + load(carried, index);
  Floats grad_state = load(grad_cell, index) + grad_output * output * (1.0f - shown * shown);
  store(grad_gates, first + INPUT * columns, grad_state * candidate * input * (1.0f - input));
  store(grad_gates, first + FORGET * columns, grad_state * load(last_cell, index) * forget * (1.0f - forget));
  store(grad_gates, first + CANDIDATE * columns, grad_state * input * (1.0f - candidate * candidate));
  store(grad_gates, first + OUTPUT * columns, grad_output * shown * output * (1.0f - output));
  store(grad_cell, index, grad_state * forget);
}
