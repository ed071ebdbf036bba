//! Convolutions by cuDNN, in NHWC.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::c_void;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, bail};
use candle_core::cuda::cudarc::cudnn::sys::cudnnBackendAttributeName_t::*;
use candle_core::cuda::cudarc::cudnn::sys::cudnnBackendAttributeType_t::*;
use candle_core::cuda::cudarc::cudnn::sys::cudnnBackendDescriptorType_t::*;
use candle_core::cuda::cudarc::cudnn::sys::cudnnBackendHeurMode_t::*;
use candle_core::cuda::cudarc::cudnn::sys::cudnnBackendNumericalNote_t::*;
use candle_core::cuda::cudarc::cudnn::sys::cudnnDataType_t::*;
use candle_core::cuda::cudarc::cudnn::{result, sys};
use candle_core::cuda::cudarc::driver::CudaStream;

use super::descriptor::Descriptor;
use super::memory::{Address, Pool};
use crate::kernels::Pass;

/// Where engines are sought, and how many of the best. In f32 the first few may all round to TF32.
const SEARCHES: [(sys::cudnnBackendHeurMode_t, usize); 3] =
    [(CUDNN_HEUR_MODE_A, 8), (CUDNN_HEUR_MODE_A, 512), (CUDNN_HEUR_MODE_FALLBACK, 512)];
/// An engine is passed over for a smaller one if its workspace is larger than this and than its
/// maps, since only so much memory is set aside.
pub const USUAL_WORKSPACE: usize = 64 << 20;
/// cuDNN knows the input, the weights and the output by these ids.
const IDS: [i64; 3] = [0, 1, 2];

/// Each shape is count, height, width and channels. The weights' count is that of the outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Geometry {
    pub input: [usize; 4],
    pub weights: [usize; 4],
    pub output: [usize; 4],
    pub padding: usize,
    pub stride: usize,
}

/// cuDNN on one stream.
pub struct Cudnn {
    pub stream: Arc<CudaStream>,
    handle: sys::cudnnHandle_t,
    bf16: bool,
    /// This lock also guards the handle.
    plans: Mutex<HashMap<(Geometry, Pass), Plan>>,
}

// SAFETY: a handle may move between threads.
unsafe impl Send for Cudnn {}
// SAFETY: the lock lets one thread at a time use the handle.
unsafe impl Sync for Cudnn {}

struct Plan {
    plan: Descriptor,
    workspace: usize,
    _parts: Vec<Descriptor>,
}

impl Cudnn {
    pub fn new(stream: Arc<CudaStream>, bf16: bool) -> Result<Self> {
        stream.context().bind_to_thread()?;
        let handle = result::create_handle().context("cuDNN does not start")?;
        let cudnn = Self { stream, handle, bf16, plans: Mutex::default() };
        // SAFETY: the stream lives as long as the handle.
        unsafe { result::set_stream(handle, cudnn.stream.cu_stream().cast()) }?;
        Ok(cudnn)
    }

    /// `operands` are the input, the weights and the output, or their gradients as `pass` has it.
    ///
    /// # Safety
    ///
    /// Each operand must hold its shape in `geometry`, until the stream has run this.
    pub unsafe fn convolve(
        &self,
        geometry: Geometry,
        pass: Pass,
        operands: [Address; 3],
        pool: &Pool,
    ) -> Result<()> {
        self.stream.context().bind_to_thread()?;
        let mut plans = self.plans.lock().unwrap_or_else(PoisonError::into_inner);
        let plan = match plans.entry((geometry, pass)) {
            Entry::Occupied(plan) => plan.into_mut(),
            Entry::Vacant(place) => place.insert(self.plan(geometry, pass).with_context(|| {
                format!("cuDNN has no {pass} pass for {geometry:?}; try a smaller batch or size")
            })?),
        };
        let workspace = pool.workspace(plan.workspace)?;
        let arguments = Descriptor::empty(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)?
            .with_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, &operands.map(|it| it as *mut c_void))?
            .with_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, &IDS)?
            .with(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, &(workspace as *mut c_void))?
            .finish()?;
        // SAFETY: the caller answers for the operands, and the workspace is as large as planned.
        Ok(unsafe { sys::cudnnBackendExecute(self.handle, plan.plan.raw(), arguments.raw()) }
            .result()?)
    }

    /// Takes the heuristic's first choice that suits. Timing the engines could choose others from
    /// one run to the next, and so change the results.
    fn plan(&self, geometry: Geometry, pass: Pass) -> Result<Plan> {
        let (operation, mut parts) = self.operation(geometry, pass)?;
        let graph = Descriptor::empty(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)?
            .with(CUDNN_ATTR_OPERATIONGRAPH_OPS, &operation)?
            .with(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, &self.handle)?
            .finish()?;
        let maps: usize =
            [geometry.input, geometry.output].iter().map(|it| it.iter().product::<usize>()).sum();
        let most = USUAL_WORKSPACE.max(maps * if self.bf16 { 2 } else { 4 });
        let mut refusal = anyhow!("it offers no engine");
        for (mode, count) in SEARCHES {
            let heuristic = Descriptor::empty(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)?
                .with(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, &graph)?
                .with(CUDNN_ATTR_ENGINEHEUR_MODE, &mode)?
                .finish();
            let Ok(heuristic) = heuristic.map_err(|error| refusal = error) else { continue };
            let configs = (0..count).map(|_| Descriptor::empty(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR));
            let mut configs: Vec<_> = configs.collect::<Result<_>>()?;
            let found = heuristic.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, &mut configs)?;
            let attempt = |config| self.attempt(config, most).map_err(|error| refusal = error).ok();
            if let Some((plan, workspace)) = found.iter().find_map(attempt) {
                parts.extend([operation, graph, heuristic].into_iter().chain(configs));
                return Ok(Plan { plan, workspace, _parts: parts });
            }
        }
        Err(refusal)
    }

    /// The plan of an engine that repeats its results, keeps to the precision, and needs no
    /// compiling, with the bytes of its workspace.
    fn attempt(&self, config: &Descriptor, most: usize) -> Result<(Descriptor, usize)> {
        let mut engine = [Descriptor::empty(CUDNN_BACKEND_ENGINE_DESCRIPTOR)?];
        config.get(CUDNN_ATTR_ENGINECFG_ENGINE, &mut engine)?;
        let numbers =
            engine[0].notes(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE)?;
        let habits = engine[0].notes(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE)?;
        let has = |note| numbers.contains(&(note as u32));
        let compiles = sys::cudnnBackendBehaviorNote_t::CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
        if has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)
            || has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS)
            || has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE) && !self.bf16
            || habits.contains(&(compiles as u32))
        {
            bail!("its engines are inexact or do not repeat their results");
        }
        let plan = Descriptor::empty(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)?
            .with(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, &self.handle)?
            .with(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)?
            .finish()?;
        match *plan.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, &mut [0i64])? {
            [bytes] if bytes as usize <= most => Ok((plan, bytes as usize)),
            _ => bail!("its engines need too much memory"),
        }
    }

    /// The operation, and the descriptors that it refers to.
    fn operation(&self, geometry: Geometry, pass: Pass) -> Result<(Descriptor, Vec<Descriptor>)> {
        let Geometry { input, weights, output, padding, stride } = geometry;
        let convolution = Descriptor::empty(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)?
            .with(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, &CUDNN_DATA_FLOAT)?
            .with(
                CUDNN_ATTR_CONVOLUTION_CONV_MODE,
                &sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION,
            )?
            .with(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, &2i64)?
            .with_all(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, &[padding as i64; 2])?
            .with_all(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, &[padding as i64; 2])?
            .with_all(CUDNN_ATTR_CONVOLUTION_DILATIONS, &[1i64; 2])?
            .with_all(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, &[stride as i64; 2])?
            .finish()?;
        let tensors =
            [input, weights, output].into_iter().zip(IDS).map(|(shape, id)| self.tensor(shape, id));
        let parts: Vec<_> = tensors.chain([Ok(convolution)]).collect::<Result<_>>()?;
        let (kind, names @ [.., alpha, beta]) = match pass {
            Pass::Forward => (
                CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                [
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
                ],
            ),
            Pass::DataGradient => (
                CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                [
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
                ],
            ),
            Pass::WeightGradient => (
                CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                [
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
                ],
            ),
            _ => bail!("it is no convolution"),
        };
        let mut operation = Descriptor::empty(kind)?.with(alpha, &1f32)?.with(beta, &0f32)?;
        for (name, part) in names.into_iter().zip(&parts) {
            operation = operation.with(name, part)?;
        }
        Ok((operation.finish()?, parts))
    }

    fn tensor(&self, shape: [usize; 4], id: i64) -> Result<Descriptor> {
        let [count, height, width, channels] = shape.map(|length| length as i64);
        let row = width * channels;
        Descriptor::empty(CUDNN_BACKEND_TENSOR_DESCRIPTOR)?
            .with(
                CUDNN_ATTR_TENSOR_DATA_TYPE,
                &if self.bf16 { CUDNN_DATA_BFLOAT16 } else { CUDNN_DATA_FLOAT },
            )?
            .with_all(CUDNN_ATTR_TENSOR_DIMENSIONS, &[count, channels, height, width])?
            .with_all(CUDNN_ATTR_TENSOR_STRIDES, &[height * row, 1, row, channels])?
            .with(CUDNN_ATTR_TENSOR_UNIQUE_ID, &id)?
            .with(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, &16i64)?
            .finish()
    }
}

impl Drop for Cudnn {
    fn drop(&mut self) {
        self.plans.get_mut().unwrap_or_else(PoisonError::into_inner).clear();
        // SAFETY: it is ours alone, and its plans are gone.
        unsafe { sys::cudnnDestroy(self.handle) };
    }
}
