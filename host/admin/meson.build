host_admin = host_base
