host_broker = host_base
