// Package interop checks Plerion with Apache Pulsar's Go client. test_pulsar_go.py runs each test
// on its own, giving it a host and a new namespace through the environment.
package interop

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/apache/pulsar-client-go/pulsaradmin"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/admin/config"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"
)

var (
	serviceURL = os.Getenv("PULSAR_URL")
	adminURL   = os.Getenv("ADMIN_URL")
	namespace  = os.Getenv("NAMESPACE")
	topic      = named("t")
)

func named(local string) string {
	return "persistent://" + namespace + "/" + local
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func adminName(full string) utils.TopicName {
	return *must(utils.GetTopicName(full))
}

type fixture struct {
	*testing.T
	ctx    context.Context
	client pulsar.Client
	admin  pulsaradmin.Client
}

func connect(t *testing.T, url string) fixture {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	client := must(pulsar.NewClient(pulsar.ClientOptions{URL: url, Logger: log.DefaultNopLogger()}))
	t.Cleanup(cancel)
	t.Cleanup(client.Close)
	version := config.V2
	if strings.Count(namespace, "/") == 2 {
		version = config.V1
	}
	settings := pulsaradmin.Config{WebServiceURL: adminURL, PulsarAPIVersion: version}
	return fixture{t, ctx, client, must(pulsaradmin.NewClient(&settings))}
}

func start(t *testing.T) fixture {
	return connect(t, serviceURL)
}

func (f fixture) expect(wanted, found any) {
	f.Helper()
	if !reflect.DeepEqual(wanted, found) {
		f.Fatalf("expected %#v, but found %#v", wanted, found)
	}
}

func (f fixture) eventually(wanted any, find func() any) {
	f.Helper()
	for f.ctx.Err() == nil && !reflect.DeepEqual(wanted, find()) {
		time.Sleep(10 * time.Millisecond)
	}
	f.expect(wanted, find())
}

// refusal takes what a call returned, and gives the text of its error, which is the last of them.
func refusal(results ...any) string {
	return fmt.Sprint(results[len(results)-1])
}

func (f fixture) mentions(text, part string) {
	f.Helper()
	if !strings.Contains(text, part) {
		f.Fatalf("expected %q in %q", part, text)
	}
}

func (f fixture) tryProducer(options pulsar.ProducerOptions) (pulsar.Producer, error) {
	if options.Topic == "" {
		options.Topic = topic
	}
	options.DisableBatching = options.BatchingMaxPublishDelay == 0
	return f.client.CreateProducer(options)
}

func (f fixture) producer(options pulsar.ProducerOptions) pulsar.Producer {
	return must(f.tryProducer(options))
}

func (f fixture) trySubscribe(options pulsar.ConsumerOptions) (pulsar.Consumer, error) {
	if options.Topic == "" && options.TopicsPattern == "" {
		options.Topic = topic
	}
	options.SubscriptionName = "s"
	options.SubscriptionInitialPosition = pulsar.SubscriptionPositionEarliest
	// A retry is acknowledged on the goroutine that would have to read the receipt.
	options.AckWithResponse = !options.RetryEnable
	return f.client.Subscribe(options)
}

func (f fixture) subscribe(options pulsar.ConsumerOptions) pulsar.Consumer {
	return must(f.trySubscribe(options))
}

// A value such as "k=v" is keyed, and "k=" is a tombstone.
func messageOf(value string) *pulsar.ProducerMessage {
	key, rest, keyed := strings.Cut(value, "=")
	switch {
	case !keyed:
		return &pulsar.ProducerMessage{Payload: []byte(value)}
	case rest == "":
		return &pulsar.ProducerMessage{Key: key}
	default:
		return &pulsar.ProducerMessage{Key: key, Payload: []byte(value)}
	}
}

func (f fixture) sendWith(producer pulsar.Producer, values ...string) (ids []pulsar.MessageID) {
	for _, value := range values {
		ids = append(ids, must(producer.Send(f.ctx, messageOf(value))))
	}
	return ids
}

func (f fixture) sendTo(topic string, values ...string) []pulsar.MessageID {
	producer := f.producer(pulsar.ProducerOptions{Topic: topic})
	defer producer.Close()
	return f.sendWith(producer, values...)
}

func (f fixture) send(values ...string) []pulsar.MessageID {
	return f.sendTo(topic, values...)
}

func (f fixture) sendBatch(values ...string) {
	producer := f.producer(pulsar.ProducerOptions{
		BatchingMaxPublishDelay: time.Hour, CompressionType: pulsar.ZSTD})
	defer producer.Close()
	for _, value := range values {
		producer.SendAsync(f.ctx, messageOf(value),
			func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) { check(err) })
	}
	check(producer.FlushWithCtx(f.ctx))
}

func (f fixture) next(consumer pulsar.Consumer) pulsar.Message {
	return must(consumer.Receive(f.ctx))
}

// receives gives the last of the messages.
func (f fixture) receives(consumer pulsar.Consumer, values ...string) (message pulsar.Message) {
	f.Helper()
	for _, value := range values {
		message = f.next(consumer)
		f.expect(value, string(message.Payload()))
	}
	return message
}

func (f fixture) readAll(options pulsar.ReaderOptions) (values []string) {
	options.Topic = topic
	if options.StartMessageID == nil {
		options.StartMessageID = pulsar.EarliestMessageID()
	}
	reader := must(f.client.CreateReader(options))
	defer reader.Close()
	for reader.HasNext() {
		values = append(values, string(must(reader.Next(f.ctx)).Payload()))
	}
	return values
}

func (f fixture) backlog() any {
	return int(must(f.admin.Topics().GetStats(adminName(topic))).Subscriptions["s"].MsgBacklog)
}
