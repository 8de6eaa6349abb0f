"""The faults of the chaos test. Each is a context manager that takes the cluster, a victim, and a source of chance."""

import contextlib
import signal


def etcd_hosts(cluster):
    return [cluster.host_of[member] for member in cluster.etcd]


def store_hosts(cluster):
    return [cluster.host_of[cluster.store]]


def peer_hosts(cluster, victim):
    return [each.host for each in cluster.nodes if each is not victim]


@contextlib.contextmanager
def kill(_cluster, victim, _random):
    victim.close()
    yield
    victim.start()


@contextlib.contextmanager
def pause(_cluster, victim, _random):
    victim.daemon.send_signal(signal.SIGSTOP)
    yield
    victim.daemon.send_signal(signal.SIGCONT)


def cut_from_etcd(cluster, victim, _random):
    return cluster.network.partition([victim.host], etcd_hosts(cluster))


def cut_from_store(cluster, victim, _random):
    return cluster.network.partition([victim.host], store_hosts(cluster))


def cut_from_peers(cluster, victim, _random):
    return cluster.network.partition([victim.host], peer_hosts(cluster, victim))


def split_brain(cluster, victim, _random):
    """The victim still reaches the store, but neither etcd nor any other node."""
    return cluster.network.partition([victim.host], etcd_hosts(cluster) + peer_hosts(cluster, victim))


def one_way(cluster, victim, random):
    groups = random.sample(
        [etcd_hosts(cluster), store_hosts(cluster), peer_hosts(cluster, victim)], random.randint(1, 3)
    )
    sides = [[victim.host], [host for group in groups for host in group]]
    random.shuffle(sides)
    return cluster.network.dropping(*sides)


@contextlib.contextmanager
def lose_quorum(cluster, _victim, random):
    members = random.sample(cluster.etcd, 2)
    for member in members:
        member.kill()
    yield
    cluster.start_servers(members)


def cut_etcd_member(cluster, _victim, random):
    """The nodes still reach it."""
    one, *others = random.sample(etcd_hosts(cluster), len(cluster.etcd))
    return cluster.network.partition([one], others)


@contextlib.contextmanager
def rolling_restart(cluster, _victim, _random):
    for each in cluster.hosts:
        each.stop()
        each.start()
        each.wait_for_log("playing")
    yield


ALL = [
    *(kill, pause, cut_from_etcd, cut_from_store, cut_from_peers, split_brain, one_way),
    *(lose_quorum, cut_etcd_member, rolling_restart),
]
# While one of these lasts, the other nodes must take over the victim's agents.
END_THE_LEASE = (kill, pause, cut_from_etcd, split_brain)
