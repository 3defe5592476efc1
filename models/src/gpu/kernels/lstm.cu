// One step of an LSTM, over (sequences, cells). A row of gates holds input, forget, candidate and output.
KERNEL(lstm_step, const Reals *x; const Floats *recurrent, *bias, *last_cell; Reals *gates; Floats *cell; Reals *h;) {
  Floats gate[4], cell = in.last_cell[at], h;
  for (u32 part = 0; part < 4; part++) {
    u32 place = (4 * row + part) * in.columns + column;
    gate[part] = plus(plus(widen(in.x[place]), in.recurrent[place]), in.bias[part * in.columns + column]);
    EACH(i) gate[part].lane[i] = part == 2 ? tanhf(gate[part].lane[i]) : logistic(gate[part].lane[i]);
    in.gates[place] = narrow(gate[part]);
  }
  EACH(i) {
    cell.lane[i] = gate[1].lane[i] * cell.lane[i] + gate[0].lane[i] * gate[2].lane[i];
    h.lane[i] = gate[3].lane[i] * tanhf(cell.lane[i]);
  }
  in.cell[at] = cell;
  in.h[at] = narrow(h);
}

// `carried` is what the next step passes back to this one's h. `of_cell` is passed from step to step in place.
KERNEL(lstm_step_backward, const Reals *gates, *of_h; const Floats *last_cell, *cell, *carried; Floats *of_cell;
       Reals *of_gates;) {
  Floats gate[4], of_gate[4], of_h = plus(widen(in.of_h[at]), in.carried[at]);
  Floats cell = in.cell[at], last_cell = in.last_cell[at], of_cell = in.of_cell[at];
  for (u32 part = 0; part < 4; part++) gate[part] = widen(in.gates[(4 * row + part) * in.columns + column]);
  EACH(i) {
    float input = gate[0].lane[i], forget = gate[1].lane[i], candidate = gate[2].lane[i], output = gate[3].lane[i];
    float shown = tanhf(cell.lane[i]), total = of_cell.lane[i] + of_h.lane[i] * output * (1.0f - shown * shown);
    of_gate[0].lane[i] = total * candidate * input * (1.0f - input);
    of_gate[1].lane[i] = total * last_cell.lane[i] * forget * (1.0f - forget);
    of_gate[2].lane[i] = total * input * (1.0f - candidate * candidate);
    of_gate[3].lane[i] = of_h.lane[i] * shown * output * (1.0f - output);
    of_cell.lane[i] = total * forget;
  }
  in.of_cell[at] = of_cell;
  for (u32 part = 0; part < 4; part++) in.of_gates[(4 * row + part) * in.columns + column] = narrow(of_gate[part]);
}
