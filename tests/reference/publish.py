"""Publishes with Paho over TLS, in both versions and at every QoS, and counts the refused connections."""

import queue
import sys

from paho.mqtt import client as mqtt

address, certificate, password, template = sys.argv[1:]
refused = 0
for version in (mqtt.MQTTv311, mqtt.MQTTv5):
    answers = queue.Queue()
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=version, userdata=answers)
    client.on_connect = lambda _client, answers, _flags, reason, _properties: answers.put(reason)
    client.tls_set(certificate)
    client.username_pw_set("device", password)
    client.connect("localhost", int(address.rsplit(":", 1)[1]))
    client.loop_start()
    if answers.get(timeout=60).is_failure:
        refused += 1
    else:
        sent = [client.publish("bus", template.format(f"{version}-{at}"), at % 3) for at in range(150)]
        for message in sent:
            message.wait_for_publish(60)
    client.disconnect()
    client.loop_stop()
print("refused", refused)
