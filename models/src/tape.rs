//! Running operations, and differentiating them afterwards.
//!
//! candle's graph takes three tensors an operation, copies each gradient twice, and frees nothing until
//! the end. So our own operations are recorded here instead, while plain twins use candle's graph.

use std::collections::HashMap;

use candle_core::{DType, Result, Tensor};

use crate::{
    Backend, Gradients, Parameter, Parameters,
    gpu::{Launched, OnGpu},
    host::{self, View},
    ops::Add,
    simd,
};

/// A differentiable function of `N` tensors: fused for the CPU, as a plain twin, and as kernels.
pub(crate) trait Operation<const N: usize>: OnGpu<N> + Send + 'static {
    /// What the backward pass needs besides the inputs and the output.
    type Saved: Send;

    /// The output's values and shape.
    fn forward(&self, inputs: [View<'_>; N]) -> (Vec<f32>, Vec<usize>, Self::Saved);

    /// Each input's gradient. That of a constant may be left empty.
    fn backward(&self, inputs: [View<'_>; N], pass: Backward<'_, Self::Saved>) -> [Vec<f32>; N];

    /// The same function in stock operations.
    fn plain(&self, inputs: [&Tensor; N]) -> Result<Tensor>;
}

/// What an operation is given to go backward.
pub(crate) struct Backward<'a, Saved> {
    pub output: &'a [f32],
    /// Of the output. The operation may overwrite it.
    pub gradient: Vec<f32>,
    pub saved: Saved,
    /// False if the first input is a constant.
    pub wants_first: bool,
}

/// A tensor that a network computes with. Only a [`Tape`] can operate on it, so no gradient is lost unseen.
#[derive(Clone)]
pub struct Value {
    tensor: Tensor,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Origin {
    Constant,
    Parameter(usize),
    Node(usize),
}

impl Value {
    pub(crate) fn parameter(index: usize, tensor: &Tensor) -> Self {
        Self { tensor: tensor.clone(), origin: Origin::Parameter(index) }
    }

    pub(crate) fn constant(tensor: Tensor) -> Self {
        Self { tensor, origin: Origin::Constant }
    }

    /// The same as a constant, through which no gradient flows.
    pub(crate) fn cut(&self) -> Self {
        Self::constant(self.tensor.detach())
    }

    /// The values in f32, cut loose from any graph.
    pub fn read(&self) -> Result<Tensor> {
        self.tensor.detach().to_dtype(DType::F32)
    }
}

/// Turns the gradient of a node's output into those of its inputs.
type Node<Gradient> = Box<dyn FnOnce(Gradient) -> Result<Vec<(Origin, Gradient)>> + Send>;

/// One forward pass.
pub struct Tape {
    backend: Backend,
    is_recording: bool,
    pub(crate) is_settled: bool,
    /// Only the backend's own list is used.
    host_nodes: Vec<Node<Vec<f32>>>,
    gpu_nodes: Vec<Node<Tensor>>,
    drifts: HashMap<Origin, Tensor>,
}

impl Tape {
    /// Keeps what [`backward`](Self::backward) needs.
    pub fn recording(backend: Backend) -> Self {
        Self { is_recording: true, ..Self::forward_only(backend) }
    }

    /// Keeps nothing.
    pub fn forward_only(backend: Backend) -> Self {
        Self {
            backend,
            is_recording: false,
            is_settled: false,
            host_nodes: Vec::new(),
            gpu_nodes: Vec::new(),
            drifts: HashMap::new(),
        }
    }

    /// Keeps nothing, and promises that the weights will never change again.
    pub(crate) fn settled(backend: Backend) -> Self {
        Self { is_settled: true, ..Self::forward_only(backend) }
    }

    /// Notes a running statistic's drift in this pass. It leaves with the gradients, so a pass that is
    /// computed twice counts once.
    pub(crate) fn observe(&mut self, statistic: &Value, drift: Tensor) {
        self.drifts.insert(statistic.origin, drift);
    }

    pub(crate) fn apply<const N: usize>(
        &mut self,
        operation: impl Operation<N>,
        inputs: [&Value; N],
    ) -> Result<Value> {
        if let Backend::Plain = self.backend {
            let output = operation.plain(inputs.map(|input| &input.tensor))?;
            return Ok(Value::constant(if self.is_recording { output } else { output.detach() }));
        }
        let (origins, inputs) = (inputs.map(|input| input.origin), inputs.map(|input| input.tensor.detach()));
        let is_constant = !self.is_recording || origins.iter().all(|&origin| origin == Origin::Constant);
        let (wants_first, node) =
            (origins.first() != Some(&Origin::Constant), self.host_nodes.len() + self.gpu_nodes.len());
        let tensor = if let Backend::Gpu(gpu) = self.backend {
            let (output, saved) = gpu.forward(&operation, inputs.each_ref())?;
            let tensor = output.clone();
            let backward = move |gradient| {
                let pass = Launched { output, gradient, saved, wants_first };
                Ok(origins.into_iter().zip(gpu.backward(&operation, inputs.each_ref(), &pass)?).collect())
            };
            self.gpu_nodes.extend((!is_constant).then(|| Box::new(backward) as Node<_>));
            tensor
        } else {
            let (values, shape, saved) = host::read(inputs.each_ref(), |views| operation.forward(views))?;
            let output = host::tensor(values, shape)?;
            let tensor = output.clone();
            let backward = move |gradient| {
                let gradients = host::read([&output], |[output]| {
                    let pass = Backward { output: &output, gradient, saved, wants_first };
                    host::read(inputs.each_ref(), |views| operation.backward(views, pass))
                })??;
                Ok(origins.into_iter().zip(gradients).collect())
            };
            self.host_nodes.extend((!is_constant).then(|| Box::new(backward) as Node<_>));
            tensor
        };
        Ok(Value { tensor, origin: if is_constant { Origin::Constant } else { Origin::Node(node) } })
    }

    /// The same for an operation that may not be there.
    pub(crate) fn apply_any(
        &mut self,
        operation: &Option<impl Operation<1> + Clone>,
        x: Value,
    ) -> Result<Value> {
        operation.clone().map_or_else(|| Ok(x.clone()), |operation| self.apply(operation, [&x]))
    }

    /// The parameters' gradients, given that of `output`. Activations are freed on the way.
    pub fn backward(self, output: &Value, gradient: &Tensor, parameters: &Parameters) -> Result<Gradients> {
        let all = parameters
            .all()
            .iter()
            .enumerate()
            .map(|(index, Parameter { variable, .. })| (Origin::Parameter(index), variable));
        let mut found = self.drifts;
        match self.backend {
            Backend::Plain => {
                let mut graph = (&output.tensor * gradient)?.sum_all()?.backward()?;
                found.extend(
                    all.clone()
                        .filter_map(|(origin, variable)| Some((origin, graph.remove(variable)?.detach()))),
                );
            }
            Backend::Fused => {
                let add = |mut sum: Vec<f32>, term: Vec<f32>| {
                    simd::add(&mut sum, &term);
                    Ok(sum)
                };
                let mut sums =
                    unwind(self.host_nodes, output.origin, gradient.flatten_all()?.to_vec1()?, add)?;
                for (origin, variable) in all.clone() {
                    if let Some(values) = sums.remove(&origin) {
                        found.insert(origin, host::tensor(values, variable.shape())?);
                    }
                }
            }
            Backend::Gpu(gpu) => {
                let add =
                    |sum: Tensor, term: Tensor| gpu.forward(&Add, [&sum, &term])?.0.to_dtype(sum.dtype());
                found.extend(unwind(
                    self.gpu_nodes,
                    output.origin,
                    gradient.to_dtype(output.tensor.dtype())?,
                    add,
                )?);
            }
        }
        let gradients =
            all.map(|(origin, variable)| found.remove(&origin).map_or_else(|| variable.zeros_like(), Ok));
        gradients.collect::<Result<_>>().map(Gradients)
    }
}

/// Passes a gradient from `start` back through the nodes, and returns what reaches the parameters.
fn unwind<Gradient>(
    nodes: Vec<Node<Gradient>>,
    start: Origin,
    gradient: Gradient,
    add: impl Fn(Gradient, Gradient) -> Result<Gradient>,
) -> Result<HashMap<Origin, Gradient>> {
    let mut pending = HashMap::from([(start, gradient)]);
    for (index, node) in nodes.into_iter().enumerate().rev() {
        let Some(gradient) = pending.remove(&Origin::Node(index)) else { continue };
        for (origin, gradient) in
            node(gradient)?.into_iter().filter(|(origin, _)| *origin != Origin::Constant)
        {
            let sum = match pending.remove(&origin) {
                Some(sum) => add(sum, gradient)?,
                None => gradient,
            };
            pending.insert(origin, sum);
        }
    }
    Ok(pending)
}
