"""What training and serving share. Programs that call the service want `buyagain.client`."""
