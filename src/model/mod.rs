//! The network: a ResNet body and a head.
