//! Running operations, and differentiating them afterwards.
//!
//! candle's graph takes three tensors an operation, copies each gradient twice, and frees nothing until
//! the end. So fused operations are recorded here instead, while plain twins use candle's own graph.

use std::collections::HashMap;

use candle_core::{Device, Result, Tensor};

use crate::{
    Kind, Parameter, Parameters,
    host::{self, View},
    simd,
};

/// Which of its two forms each operation runs in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kernels {
    /// Our own code, for the CPU.
    Fused,
    /// Stock candle operations, for any device.
    Plain,
}

impl Kernels {
    /// The faster form on `device`.
    pub fn best_for(device: &Device) -> Self {
        if device.is_cpu() { Self::Fused } else { Self::Plain }
    }
}

/// A differentiable function of `N` tensors, in both forms.
pub(crate) trait Operation<const N: usize>: Send + 'static {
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

    /// The values, cut loose from any graph.
    pub fn detached(&self) -> Tensor {
        self.tensor.detach()
    }
}

/// Turns the gradient of a node's output into those of its inputs.
type Node = Box<dyn FnOnce(Vec<f32>) -> Result<Vec<(Origin, Vec<f32>)>> + Send>;

/// One forward pass.
pub struct Tape {
    kernels: Kernels,
    /// `None` if there will be no backward pass.
    nodes: Option<Vec<Node>>,
    observations: HashMap<Origin, Tensor>,
}

impl Tape {
    /// Keeps what [`backward`](Self::backward) needs.
    pub fn recording(kernels: Kernels) -> Self {
        Self { kernels, nodes: Some(Vec::new()), observations: HashMap::new() }
    }

    /// Keeps nothing.
    pub fn forward_only(kernels: Kernels) -> Self {
        Self { kernels, nodes: None, observations: HashMap::new() }
    }

    pub(crate) fn kernels(&self) -> Kernels {
        self.kernels
    }

    /// Notes what a running statistic was in this pass. It leaves with the gradients, so a pass that is
    /// computed twice counts once.
    pub(crate) fn observe(&mut self, statistic: &Value, observed: Tensor) {
        self.observations.insert(statistic.origin, observed);
    }

    pub(crate) fn apply<const N: usize>(
        &mut self,
        operation: impl Operation<N>,
        inputs: [&Value; N],
    ) -> Result<Value> {
        let tensors = inputs.map(|input| &input.tensor);
        if self.kernels == Kernels::Plain {
            let output = operation.plain(tensors)?;
            return Ok(Value::constant(if self.nodes.is_some() { output } else { output.detach() }));
        }
        let (values, shape, saved) = host::read(tensors, |views| operation.forward(views))?;
        let output = host::tensor(values, shape)?;
        let Some(nodes) = &mut self.nodes else { return Ok(Value::constant(output)) };
        let (inputs, tensor) = (inputs.map(Value::clone), output.clone());
        nodes.push(Box::new(move |gradient| {
            let gradients = host::read([&output], |[output]| {
                let pass = Backward {
                    output: &output,
                    gradient,
                    saved,
                    wants_first: inputs[0].origin != Origin::Constant,
                };
                host::read(inputs.each_ref().map(|input| &input.tensor), |views| {
                    operation.backward(views, pass)
                })
            })??;
            Ok(inputs.iter().map(|input| input.origin).zip(gradients).collect())
        }));
        Ok(Value { tensor, origin: Origin::Node(nodes.len() - 1) })
    }

    /// The parameters' gradients, given that of `output`. Activations are freed on the way.
    pub fn backward(self, output: &Value, gradient: &Tensor, parameters: &Parameters) -> Result<Gradients> {
        let Self { kernels, nodes, mut observations } = self;
        let mut pending = HashMap::new();
        let mut graph = (kernels == Kernels::Plain)
            .then(|| (&output.tensor * gradient)?.sum_all()?.backward())
            .transpose()?;
        if kernels == Kernels::Fused {
            pending.insert(output.origin, gradient.flatten_all()?.to_vec1()?);
        }
        for (index, node) in nodes.unwrap_or_default().into_iter().enumerate().rev() {
            let Some(gradient) = pending.remove(&Origin::Node(index)) else { continue };
            for (origin, gradient) in
                node(gradient)?.into_iter().filter(|(origin, _)| *origin != Origin::Constant)
            {
                pending.entry(origin).and_modify(|sum| simd::add(sum, &gradient)).or_insert(gradient);
            }
        }
        let take = |(index, Parameter { variable, .. }): (usize, &Parameter)| {
            let origin = Origin::Parameter(index);
            match (
                observations.remove(&origin).or_else(|| graph.as_mut()?.remove(variable)),
                pending.remove(&origin),
            ) {
                (Some(tensor), _) => Ok(tensor.detach()),
                (None, Some(values)) => host::tensor(values, variable.shape()),
                (None, None) => variable.zeros_like(),
            }
        };
        parameters.all().iter().enumerate().map(take).collect::<Result<_>>().map(Gradients)
    }
}

/// One tensor for each parameter, in their order. A statistic's is what was observed of it.
pub struct Gradients(pub Vec<Tensor>);

impl Gradients {
    /// Adds `other`, in place on the CPU.
    pub fn plus(mut self, other: &Self) -> Result<Self> {
        for (sum, term) in self.0.iter_mut().zip(&other.0) {
            if sum.device().is_cpu() && sum.is_contiguous() && term.is_contiguous() {
                host::write(sum, |sum| host::read([term], |[term]| simd::add(sum, &term)))?;
            } else {
                *sum = (&*sum + term)?;
            }
        }
        Ok(self)
    }

    /// Turns sums of observations over `passes` into their means.
    pub fn average_statistics(&mut self, parameters: &[Parameter], passes: usize) -> Result<()> {
        for (sum, _) in
            self.0.iter_mut().zip(parameters).filter(|(_, parameter)| parameter.kind == Kind::Statistic)
        {
            *sum = (&*sum / passes as f64)?;
        }
        Ok(())
    }

    /// The length of all the true gradients as one vector.
    pub fn norm(&self, parameters: &[Parameter], kernels: Kernels) -> Result<f64> {
        let learned = self
            .0
            .iter()
            .zip(parameters)
            .filter(|(_, parameter)| parameter.kind != Kind::Statistic)
            .map(|(tensor, _)| tensor);
        let squares = match kernels {
            Kernels::Fused => learned
                .map(|tensor| host::read([tensor], |[values]| simd::sum_of_squares(&values)))
                .sum::<Result<_>>()?,
            Kernels::Plain => {
                let sums = learned.map(|tensor| tensor.sqr()?.sum_all()).collect::<Result<Vec<_>>>()?;
                f64::from(Tensor::stack(&sums, 0)?.sum_all()?.to_scalar::<f32>()?)
            }
        };
        Ok(f64::sqrt(squares))
    }
}
