"""GStreamer's RTSP server on loopback, showing one grey level. Run by the system's Python: PORT LEVEL [LOGINS].

/door is MJPEG, and /udp and /tcp are the same over only that transport. LOGINS is JSON: {user: password}. With it, the
server asks for Basic, and a second one for Digest. Their ports are printed on one line.
RTSP_PIPELINES in the environment adds streams. It is JSON too: {path: a pipeline whose last element is named pay0}.
"""

import json
import os
import sys

import gi

gi.require_versions({"Gst": "1.0", "GstRtsp": "1.0", "GstRtspServer": "1.0"})
from gi.repository import GLib, Gst, GstRtsp, GstRtspServer  # noqa: E402

COLOUR = 0xFF000000 + 0x010101 * int(sys.argv[2])
TRANSPORT = GstRtsp.RTSPLowerTrans
MOUNTS = {"/door": TRANSPORT.UDP | TRANSPORT.TCP, "/udp": TRANSPORT.UDP, "/tcp": TRANSPORT.TCP}


def guard(method, logins):
    auth, token = GstRtspServer.RTSPAuth(), GstRtspServer.RTSPToken()
    token.set_string("media.factory.role", "viewer")
    auth.set_supported_methods(method)
    for user, password in logins.items():
        auth.add_basic(GstRtspServer.RTSPAuth.make_basic(user, password), token)
        auth.add_digest(user, password, token)
    return auth


def serve(auth=None):
    server = GstRtspServer.RTSPServer(address="127.0.0.1", service=sys.argv[1])
    for path, protocols in MOUNTS.items():
        factory = GstRtspServer.RTSPMediaFactory(protocols=protocols)
        factory.set_launch(
            f"( videotestsrc is-live=true pattern=solid-color foreground-color={COLOUR}"
            " ! video/x-raw,format=I420,width=160,height=120 ! jpegenc ! rtpjpegpay name=pay0 )"
        )
        role = "viewer,media.factory.access=true,media.factory.construct=true"
        factory.add_role_from_structure(Gst.Structure.new_from_string(role))
        server.get_mount_points().add_factory(path, factory)
    for path, pipeline in json.loads(os.environ.get("RTSP_PIPELINES", "{}")).items():
        factory = GstRtspServer.RTSPMediaFactory()
        factory.set_launch(f"( {pipeline} )")
        server.get_mount_points().add_factory(path, factory)
    server.set_auth(auth)
    server.attach(None)
    return server


Gst.init(None)
if len(sys.argv) > 3:
    methods = (GstRtsp.RTSPAuthMethod.BASIC, GstRtsp.RTSPAuthMethod.DIGEST)
    servers = [serve(guard(method, json.loads(sys.argv[3]))) for method in methods]
else:
    servers = [serve()]
print(*(server.get_bound_port() for server in servers), flush=True)
GLib.MainLoop().run()
