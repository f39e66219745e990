"""What the GPU back ends share: a kernel is a script for the host and phases for the device."""
