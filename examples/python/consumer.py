import json, os, pika

def render(document):
    return {"title": document["title"].upper()}

def on_request(channel, delivery, request, body):
    try:
        answer = json.dumps({"result": {"render": render}[request.type](json.loads(body))})
    except Exception as error:
        answer = json.dumps({"error": {"name": type(error).__name__, "message": str(error)}})
    channel.basic_publish("", request.reply_to, answer, pika.BasicProperties(correlation_id=request.correlation_id))
    channel.basic_ack(delivery.delivery_tag)

channel = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])).channel()
channel.basic_qos(prefetch_count=1)
channel.basic_consume(os.environ["AMQP_QUEUE"], on_request)
channel.start_consuming()
