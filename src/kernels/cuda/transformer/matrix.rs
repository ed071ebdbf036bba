//! Matrices on the device, and their products by cuBLAS.

use anyhow::{Result, ensure};
use candle_core::cuda::cudarc::cublas::result::gemm_strided_batched_ex;
use candle_core::cuda::cudarc::cublas::sys::{
    cublasComputeType_t, cublasGemmAlgo_t, cublasOperation_t, cudaDataType,
};
use candle_core::{DType, Tensor};

use crate::kernels::cuda::Gpu;
use crate::kernels::cuda::memory::{Address, address, blank, floats};
use crate::kernels::cuda::program::{THREADS, launch, one_each};

/// The values that a thread takes at once. Every row is a multiple of it long.
pub const PACK: usize = 8;

/// One or more matrices of one shape, in the GPU's precision or in f32.
#[derive(Clone)]
pub struct Matrix {
    pub address: Address,
    pub count: usize,
    pub rows: usize,
    pub columns: usize,
    is_bf16: bool,
    /// Whether it is multiplied as its transpose.
    is_transposed: bool,
    /// The memory goes back in the stream's order, so work that is queued may still use it.
    _owner: Tensor,
}

impl Matrix {
    /// Makes uninitialised matrices in the GPU's precision, for a kernel to fill.
    pub fn blank(gpu: &Gpu, shape: [usize; 3]) -> Result<Self> {
        // SAFETY: any bits are a byte.
        let bytes =
            unsafe { Tensor::empty(gpu.bytes(shape.iter().product()), DType::U8, gpu.device()) }?;
        Self::over(bytes, shape, gpu.is_bf16())
    }

    pub fn blank_f32(gpu: &Gpu, shape: [usize; 3]) -> Result<Self> {
        Self::over(blank(gpu, &shape)?, shape, false)
    }

    /// The memory of a contiguous f32 tensor, whose last dimension is the columns.
    pub fn of(tensor: &Tensor) -> Result<Self> {
        let columns = tensor.dim(tensor.rank() - 1)?;
        ensure!(tensor.dtype() == DType::F32, "expected a tensor of f32");
        Self::over(tensor.clone(), [1, tensor.elem_count() / columns, columns], false)
    }

    fn over(owner: Tensor, [count, rows, columns]: [usize; 3], is_bf16: bool) -> Result<Self> {
        let address = address(&owner)?;
        Ok(Self { address, count, rows, columns, is_bf16, is_transposed: false, _owner: owner })
    }

    /// A copy of [`Self::of`] in the GPU's precision, with zeros that fill each row's last pack.
    pub fn rounded(gpu: &Gpu, tensor: &Tensor) -> Result<Self> {
        let exact = Self::of(tensor)?;
        let rounded = Self::blank(gpu, [1, exact.rows, exact.columns.next_multiple_of(PACK)])?;
        let (grid, width, packs) = rounded.by_packs()?;
        let length = exact.columns as u32;
        // SAFETY: both have the same rows, and the kernel reads `length` values of each.
        unsafe {
            launch!(gpu, "round_rows", grid, exact.address, rounded.address, length, width, packs)
        }?;
        Ok(rounded)
    }

    /// The result is in the GPU's precision, whatever this one's is.
    pub fn blank_like(&self, gpu: &Gpu) -> Result<Self> {
        Self::blank(gpu, [self.count, self.rows, self.columns])
    }

    pub fn t(&self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self.clone() }
    }

    /// Splits the matrices into `N` equal runs, without copying.
    pub fn split<const N: usize>(&self) -> [Self; N] {
        let count = self.count / N;
        let bytes = count * self.rows * self.columns * if self.is_bf16 { 2 } else { 4 };
        std::array::from_fn(|part| Self {
            address: self.address + (part * bytes) as Address,
            count,
            ..self.clone()
        })
    }

    /// The address of a tensor that must have an f32 for each column, or null for none.
    pub fn per_column(&self, tensor: Option<&Tensor>) -> Result<Address> {
        tensor.map_or(Ok(0), |tensor| floats(tensor, self.columns))
    }

    /// The address of a tensor that must have an f32 for each value, or null for none.
    pub fn per_value(&self, tensor: Option<&Tensor>) -> Result<Address> {
        tensor.map_or(Ok(0), |tensor| floats(tensor, self.count * self.rows * self.columns))
    }

    /// The grid that has a thread for each pack, the packs of a row, and all packs.
    pub fn by_packs(&self) -> Result<([usize; 2], u32, u32)> {
        let packs = self.count * self.rows * self.columns / PACK;
        // The last block's threads count past the end.
        ensure!(packs + THREADS <= u32::MAX as usize, "the batch is too large; try a smaller one");
        Ok((one_each(packs), (self.columns / PACK) as u32, packs as u32))
    }

    /// The grid that has a warp for each row, the packs of a row, and all rows.
    pub fn by_rows(&self) -> Result<([usize; 2], u32, u32)> {
        const WARP: usize = 32;
        let (_, width, packs) = self.by_packs()?;
        Ok((one_each((packs / width) as usize * WARP), width, packs / width))
    }

    /// Returns its rows and columns, swapped if it is transposed.
    fn sides(&self) -> [usize; 2] {
        if self.is_transposed { [self.columns, self.rows] } else { [self.rows, self.columns] }
    }

    /// The product with `right`, in the GPU's precision.
    pub fn times(&self, gpu: &Gpu, right: &Self) -> Result<Self> {
        let product = Self::blank(gpu, [self.count, self.sides()[0], right.sides()[1]])?;
        product.set_product(gpu, 1.0, self, right)?;
        Ok(product)
    }

    /// The product with `right`, as a tensor of f32.
    pub fn times_exactly(&self, gpu: &Gpu, right: &Self) -> Result<Tensor> {
        let product = blank(gpu, &[self.sides()[0], right.sides()[1]])?;
        Self::of(&product)?.set_product(gpu, 1.0, self, right)?;
        Ok(product)
    }

    /// Makes each matrix `factor` times the product of its counterparts in `left` and `right`. Sums
    /// are taken in f32.
    pub fn set_product(&self, gpu: &Gpu, factor: f32, left: &Self, right: &Self) -> Result<()> {
        let [rows, terms] = left.sides();
        let [more_terms, columns] = right.sides();
        ensure!(
            (rows, columns, terms, left.count, right.count, left.is_bf16)
                == (self.rows, self.columns, more_terms, self.count, self.count, right.is_bf16),
            "these matrices cannot be multiplied"
        );
        let operation = |it: &Self| match it.is_transposed {
            true => cublasOperation_t::CUBLAS_OP_T,
            false => cublasOperation_t::CUBLAS_OP_N,
        };
        let format = |it: &Self| match it.is_bf16 {
            true => cudaDataType::CUDA_R_16BF,
            false => cudaDataType::CUDA_R_32F,
        };
        let stride = |it: &Self| (it.rows * it.columns) as i64;
        let blas = gpu.device().as_cuda_device()?.cublas_handle();
        let nothing = 0f32;
        gpu.stream().context().bind_to_thread()?;
        // SAFETY: each owns memory for its shape, and the shapes agree. To cuBLAS every matrix
        // is its transpose, so it is given the factors in the other order.
        Ok(unsafe {
            gemm_strided_batched_ex(
                *blas.handle(),
                operation(right),
                operation(left),
                columns.try_into()?,
                rows.try_into()?,
                terms.try_into()?,
                (&raw const factor).cast(),
                right.address as *const _,
                format(right),
                right.columns.try_into()?,
                stride(right),
                left.address as *const _,
                format(left),
                left.columns.try_into()?,
                stride(left),
                (&raw const nothing).cast(),
                self.address as *mut _,
                format(self),
                self.columns.try_into()?,
                stride(self),
                self.count.try_into()?,
                cublasComputeType_t::CUBLAS_COMPUTE_32F,
                cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        }?)
    }
}

pub fn or_null(matrix: Option<&Matrix>) -> Address {
    matrix.map_or(0, |matrix| matrix.address)
}
