//! The objects of cuDNN's graph interface, which are all built and read in one way.

use std::ffi::c_void;

use anyhow::Result;
use candle_core::cuda::cudarc::cudnn::sys::{
    self, cudnnBackendAttributeName_t as Name, cudnnBackendAttributeType_t as Type,
    cudnnBackendDescriptorType_t as Kind,
};

#[repr(transparent)]
pub struct Descriptor(sys::cudnnBackendDescriptor_t);

// SAFETY: a descriptor belongs to no thread.
unsafe impl Send for Descriptor {}
// SAFETY: a descriptor does not change once it is built.
unsafe impl Sync for Descriptor {}

/// What an attribute may be a list of.
pub trait Value {
    const TYPE: Type;
}

macro_rules! values {
    ($($value:ty: $kind:ident,)*) => {
        $(impl Value for $value {
            const TYPE: Type = Type::$kind;
        })*
    };
}

values! {
    i64: CUDNN_TYPE_INT64,
    f32: CUDNN_TYPE_FLOAT,
    *mut c_void: CUDNN_TYPE_VOID_PTR,
    Descriptor: CUDNN_TYPE_BACKEND_DESCRIPTOR,
    sys::cudnnHandle_t: CUDNN_TYPE_HANDLE,
    sys::cudnnDataType_t: CUDNN_TYPE_DATA_TYPE,
    sys::cudnnConvolutionMode_t: CUDNN_TYPE_CONVOLUTION_MODE,
    sys::cudnnBackendHeurMode_t: CUDNN_TYPE_HEUR_MODE,
}

impl Descriptor {
    /// Makes a descriptor that has no attributes yet.
    pub fn empty(kind: Kind) -> Result<Self> {
        let mut raw = std::ptr::null_mut();
        // SAFETY: it writes one pointer.
        unsafe { sys::cudnnBackendCreateDescriptor(kind, &mut raw) }.result()?;
        Ok(Self(raw))
    }

    pub fn with_all<V: Value>(self, name: Name, values: &[V]) -> Result<Self> {
        let count = values.len() as i64;
        let values = values.as_ptr().cast();
        // SAFETY: the type and the count are those of the values.
        unsafe { sys::cudnnBackendSetAttribute(self.0, name, V::TYPE, count, values) }.result()?;
        Ok(self)
    }

    pub fn with<V: Value>(self, name: Name, value: &V) -> Result<Self> {
        self.with_all(name, std::slice::from_ref(value))
    }

    pub fn finish(self) -> Result<Self> {
        // SAFETY: the descriptor is alive.
        unsafe { sys::cudnnBackendFinalize(self.0) }.result()?;
        Ok(self)
    }

    /// Fills the start of `values`, and gives that part.
    pub fn get<'a, V: Value>(&self, name: Name, values: &'a mut [V]) -> Result<&'a [V]> {
        self.read(name, V::TYPE, values)
    }

    /// An engine's notes of one `kind`, as numbers: a newer cuDNN has more than our enums.
    pub fn notes(&self, name: Name, kind: Type) -> Result<Vec<u32>> {
        Ok(self.read(name, kind, &mut [0; 32])?.to_vec())
    }

    fn read<'a, V>(&self, name: Name, kind: Type, values: &'a mut [V]) -> Result<&'a [V]> {
        let room = values.len();
        let start = values.as_mut_ptr().cast();
        let mut count = 0;
        // SAFETY: cuDNN writes at most `room` values, and both callers name their type.
        unsafe {
            sys::cudnnBackendGetAttribute(self.0, name, kind, room as i64, &mut count, start)
        }
        .result()?;
        Ok(&values[..room.min(count as usize)])
    }

    pub fn raw(&self) -> sys::cudnnBackendDescriptor_t {
        self.0
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: it is ours alone.
        unsafe { sys::cudnnBackendDestroyDescriptor(self.0) };
    }
}
