//! The hardware that a user asked for. A run keeps it, since resuming on other settings would
//! round differently.

use serde::{Deserialize, Serialize};

use crate::kernels::{ComputeOptions, DeviceChoice, KernelChoice, Precision};

/// `None` leaves a choice to the program.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Hardware {
    pub device: Option<DeviceChoice>,
    pub threads: Option<usize>,
    pub precision: Option<Precision>,
    pub kernels: Option<KernelChoice>,
}

impl Hardware {
    /// Takes from `earlier` the choices that this leaves open.
    pub fn or(self, earlier: Self) -> Self {
        Self {
            device: self.device.or(earlier.device),
            threads: self.threads.or(earlier.threads),
            precision: self.precision.or(earlier.precision),
            kernels: self.kernels.or(earlier.kernels),
        }
    }

    /// Whether this asks for no other precision or kernels than `earlier` did.
    pub fn computes_as(self, earlier: Self) -> bool {
        let now = self.or(earlier).options();
        let then = earlier.options();
        now.precision == then.precision && now.kernels == then.kernels
    }

    pub fn options(self) -> ComputeOptions {
        ComputeOptions {
            device: self.device.unwrap_or_default(),
            precision: self.precision.unwrap_or_default(),
            kernels: self.kernels.unwrap_or_default(),
        }
    }
}
