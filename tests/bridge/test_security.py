"""DDS Security, from a keystore laid out as `ros2 security` makes it."""

import shutil
import subprocess

import numpy
import pytest
import tensorbus as tb

from bridge.rig import WAIT, bridge, bus, receive, refusal, require

GOVERNANCE = """<dds><domain_access_rules><domain_rule><domains><id>0</id></domains>
<allow_unauthenticated_participants>false</allow_unauthenticated_participants>
<enable_join_access_control>true</enable_join_access_control>
<discovery_protection_kind>ENCRYPT</discovery_protection_kind>
<liveliness_protection_kind>ENCRYPT</liveliness_protection_kind>
<rtps_protection_kind>SIGN</rtps_protection_kind>
<topic_access_rules><topic_rule><topic_expression>*</topic_expression>
<enable_discovery_protection>true</enable_discovery_protection>
<enable_liveliness_protection>true</enable_liveliness_protection>
<enable_read_access_control>true</enable_read_access_control>
<enable_write_access_control>true</enable_write_access_control>
<metadata_protection_kind>ENCRYPT</metadata_protection_kind>
<data_protection_kind>ENCRYPT</data_protection_kind>
</topic_rule></topic_access_rules></domain_rule></domain_access_rules></dds>"""
TOPICS = """<topics><topic>ros_discovery_info</topic><topic>rt/parameter_events</topic>
<topic>rt/camera</topic><topic>rt/camera/_tensorbus</topic></topics>"""
PERMISSIONS = f"""<dds><permissions><grant name="robot"><subject_name>CN=robot</subject_name>
<validity><not_before>2020-01-01T00:00:00</not_before><not_after>2099-01-01T00:00:00</not_after>
</validity><allow_rule><domains><id>0</id></domains>
<publish>{TOPICS}</publish><subscribe>{TOPICS}</subscribe></allow_rule>
<default>DENY</default></grant></permissions></dds>"""
SECRET = b"nobody else may see this"


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    require(None if shutil.which("openssl") else "no `openssl` to make keys with")
    keystore = tmp_path_factory.mktemp("key store")
    enclave = keystore / "enclaves" / "robot"
    enclave.mkdir(parents=True)
    (enclave / "governance.xml").write_text(GOVERNANCE)
    (enclave / "permissions.xml").write_text(PERMISSIONS)
    new_key = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    sign = "smime -sign -text -signer ca.pem -inkey ca.key"
    for command in (
        f"{new_key} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"{new_key} -subj /CN=robot -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key",
        f"{sign} -in governance.xml -out governance.p7s",
        f"{sign} -in permissions.xml -out permissions.p7s",
    ):
        subprocess.run(["openssl", *command.split()], cwd=enclave, check=True, capture_output=True)
    for role in "identity", "permissions":
        shutil.copy(enclave / "ca.pem", enclave / f"{role}_ca.cert.pem")
    return {
        "ROS_SECURITY_ENABLE": "true",
        "ROS_SECURITY_KEYSTORE": str(keystore),
        "ROS_SECURITY_ENCLAVE_OVERRIDE": "/robot",
    }


@pytest.mark.parametrize("is_secure", [False, True])
def test_only_with_security_are_frames_hidden_and_strangers_kept_out(
    robot, secure, is_secure, tmp_path
):
    frame = numpy.frombuffer(SECRET * 10_000, "uint8")
    keys = secure if is_secure else {}
    packets = tmp_path / "packets"
    capture = f"<Tracing><PacketCaptureFile>{packets}</PacketCaptureFile></Tracing>"
    publisher = tb.Publisher("camera")
    with bus("far"):
        subscriber = tb.Subscriber("camera")
    with (
        bridge(robot, "--from-ros camera", TENSORBUS_DOMAIN="stranger") as stranger,
        bridge(robot, "--to-ros camera", CYCLONEDDS_URI=capture, **keys) as sender,
        bridge(robot, "--from-ros camera", TENSORBUS_DOMAIN="far", **keys) as receiver,
    ):
        assert publisher.wait_for_subscribers(1, timeout=WAIT)
        for _ in range(2):
            publisher.send(frame)
            assert numpy.array_equal(receive(subscriber).tensor, frame)
        assert receiver.stop() == {"ROS /camera -> camera": (2, 0, 0)}
        assert ("with DDS Security" in sender.notes) == is_secure
        assert ("found a bridge" in stranger.notes) != is_secure
    assert packets.stat().st_size > 2 * frame.nbytes
    assert (SECRET in packets.read_bytes()) != is_secure


def test_a_topic_that_is_not_permitted_is_named(robot, secure):
    assert "rt/lidar" in refusal(robot, "--to-ros lidar", status=1, **secure)
