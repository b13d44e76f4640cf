host_store = host_base
