"""What every other folder uses: errors, settings, devices, numerics and safe writing."""
